"""`taxopath serve`: the REST service and the review page. They call the public library only."""
