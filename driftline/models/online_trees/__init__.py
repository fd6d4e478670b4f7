"""The kernels that the Hoeffding tree, the adaptive forest and weighted majority share."""
