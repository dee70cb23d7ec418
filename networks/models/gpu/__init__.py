"""Triton kernels and CUDA graphs. They give what torch gives, in fewer launches and passes over memory."""
