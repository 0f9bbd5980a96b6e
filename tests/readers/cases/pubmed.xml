<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE PubmedArticleSet PUBLIC "-//NLM//DTD PubMedArticle//EN" "pubmed.dtd">
<PubmedArticleSet>
<PubmedArticle>
  <MedlineCitation><PMID Version="1">901</PMID>
    <Article>
      <Journal><JournalIssue><Volume>12</Volume><PubDate><Year>2018</Year><Month>Mar</Month></PubDate></JournalIssue><Title>Invented letters</Title></Journal>
      <ArticleTitle>CO<sub>2</sub> in burrows of <i>marsh</i> voles.</ArticleTitle>
      <Abstract><AbstractText Label="AIM">Voles dig.</AbstractText><AbstractText Label="RESULT">Reeds sway.</AbstractText><CopyrightInformation>Publisher</CopyrightInformation></Abstract>
      <AuthorList><Author><LastName>Brask</LastName><ForeName>Tilda</ForeName></Author><Author><CollectiveName>Vole Group</CollectiveName></Author></AuthorList>
      <PublicationTypeList><PublicationType>Journal Article</PublicationType></PublicationTypeList>
    </Article>
    <CommentsCorrectionsList><CommentsCorrections><PMID>7</PMID></CommentsCorrections></CommentsCorrectionsList>
  </MedlineCitation>
  <PubmedData><ArticleIdList><ArticleId IdType="doi">10.5555/burrows</ArticleId></ArticleIdList></PubmedData>
</PubmedArticle>
<PubmedArticle>
  <MedlineCitation><PMID>902</PMID>
    <Article>
      <Journal><JournalIssue><PubDate><MedlineDate>2019 Dec-2020 Jan</MedlineDate></PubDate></JournalIssue><Title>Invented letters</Title></Journal>
      <ArticleTitle>[Seals].</ArticleTitle>
      <AuthorList><Author><LastName>Olm</LastName><Initials>R</Initials></Author></AuthorList>
    </Article>
  </MedlineCitation>
  <PubmedData><ReferenceList><Reference><Citation>Brask 2018</Citation><ArticleIdList><ArticleId IdType="doi">10.5555/burrows</ArticleId><ArticleId IdType="pubmed">901</ArticleId></ArticleIdList></Reference></ReferenceList></PubmedData>
</PubmedArticle>
<PubmedBookArticle>
  <BookDocument><PMID>903</PMID><Book><BookTitle>Tides</BookTitle><PubDate><Year>2020</Year></PubDate><AuthorList Type="editors"><Author><LastName>Venn</LastName></Author></AuthorList></Book></BookDocument>
</PubmedBookArticle>
</PubmedArticleSet>
