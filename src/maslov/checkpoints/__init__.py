"""Files in, a Model out: the hub, safetensors, GGUF files, bundles, adapters and the families of architectures."""
