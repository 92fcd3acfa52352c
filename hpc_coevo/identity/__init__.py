"""What makes a run the run that it is: the content of the user's code, objects and files."""
