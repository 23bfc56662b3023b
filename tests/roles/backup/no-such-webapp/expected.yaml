failure: The WebApp shop does not exist
