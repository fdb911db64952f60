# The default: DenseVLAD tuned for a robot. Every setting has its default value.
