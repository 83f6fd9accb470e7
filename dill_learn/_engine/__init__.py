"""The one engine: shards, routing and the rounds of learning, wherever they run."""
