"""The training step: its data, its gradients, its optimizer and its replicas."""
