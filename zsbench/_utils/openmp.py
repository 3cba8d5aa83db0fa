"""A setting of OpenMP, for the processes that zsbench owns: the command and its children."""

# By default torch's threads spin so long while they wait that training becomes many times as
# slow when another program wants a core. OpenMP reads this once, when torch is first imported.
SHORT_SPIN = ("GOMP_SPINCOUNT", "2000")
