"""The unchanged model on parts of a network: minibatches, and shards on several processes."""
