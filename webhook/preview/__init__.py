"""What would change if a policy took effect, or namespaces opted in. Pure rules."""
