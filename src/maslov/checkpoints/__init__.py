"""Files in, a Model out: the hub, safetensors, bundles and the families of architectures."""
