"""`terraform show -json` of a plan or a state. It holds secrets, so only facts are taken."""
