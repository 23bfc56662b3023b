failure: a new password would not open the database
