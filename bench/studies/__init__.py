# MOVED: delete this folder once no test imports it.
