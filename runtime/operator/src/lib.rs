//! The controller that runs roles for Kubernetes objects.
