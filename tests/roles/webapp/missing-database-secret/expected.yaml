failure: The Secret warehouse must exist
