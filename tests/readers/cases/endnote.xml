<?xml version="1.0" encoding="UTF-8" ?><xml><records>
<record><rec-number>4</rec-number><ref-type name="Journal Article">17</ref-type>
<contributors><authors><author><style>Brask, Tilda</style></author></authors><secondary-authors><author>Venn, Kaja</author></secondary-authors></contributors>
<titles><title><style>CO</style><style face="subscript">2</style><style> in burrows of marsh voles</style></title><secondary-title><style>Invented letters</style></secondary-title></titles>
<dates><year><style>2018</style></year><pub-dates><date>Mar</date></pub-dates></dates><abstract><style>Voles dig. Reeds sway.</style></abstract>
<electronic-resource-num><style>DOI 10.5555/burrows</style></electronic-resource-num></record>
<record><rec-number>5</rec-number><ref-type name="Journal Article">17</ref-type><contributors><authors><author>Olm, R</author></authors></contributors>
<titles><title>Seals</title></titles><periodical><full-title>Invented letters</full-title></periodical><dates><year>2019</year></dates><accession-num>902</accession-num></record>
<record><rec-number>903</rec-number><ref-type name="Book">6</ref-type><titles><title>Tides</title></titles><dates><year>2020</year></dates></record>
</records></xml>
