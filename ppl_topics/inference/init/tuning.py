"""Every tuned number of the start and of the link weights. docs/defaults.md gives the reasons."""

# Documents as points
SAMPLE = 50_000  # documents; enough to find the components of any larger corpus
LEAST_IDF = 0.5  # long documents may all hold a word, and still differ in how often
COMPONENTS_PER_TOPIC, MOST_SPARE_COMPONENTS = 3, 24
PASSES = 4  # of subspace iteration
EMPHASIS = 1.5  # each component counts by its strength to this power
RARITY_POWER, INFORMATION_POWER = 0.8, 0.25  # of a word's weight in the last round
PRIOR_MENTIONS = 7  # spread evenly over the clusters, before a word's own are counted

# Clusters
POINTS = 6_000  # that the clusters are learned from
CLUSTERS_TRIED, MOST_RUNS = 70, 10  # of k-means in the last round; earlier rounds have one run
MIXTURE_STEPS, RIDGE = 10, 1e-3
SPREAD = 0.1  # the share of a document that starts outside its cluster

# Evidence on links
LEADING = 0.7  # a typical document's share in its leading topic, at which potentials are tried
HOMOPHILY = (0.05, 0.9)  # the least and the most that a network in use is credited with
NEED = 5  # links count in full until the text alone is right 1 - 1 / NEED of the time
COPIED_TEXT = 0.25  # linked documents that share this much rare wording only repeat the text
HEAVY = 2  # no link counts for more than this many times the typical document's strongest link
WEAK_TEXT = 0.35  # the halves of a document agree less often than this

# Links in the start
REACH, MOST_REACH = 1.3, 0.85  # a walk takes another step with chance REACH * homophily
SELF_LINK = 1.5  # times the mean link
HOPS = 20  # times the square of that chance
LINK_WORD_DEGREE = 15  # a document with this many links is also a word of its neighbours

# A neighbour's pull for each nat of evidence, in words: a share of a document's own, and some more
PULL_PER_WORD, PULL_BESIDES = 0.08, 1
FIRST_PULL = 0.1  # the share of it that new documents feel until they have settled once

# Sentence embeddings
VECTOR_WORTH = (0.25, 3)  # the least and the most, where the words are worth 1
WORTH_PER_ADVANTAGE = 6
MOST_VECTOR_NATS = 300  # that one vector can hold
