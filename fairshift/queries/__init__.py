"""All that a site can be asked. Each answer is a set of arrays that add up over sites."""
