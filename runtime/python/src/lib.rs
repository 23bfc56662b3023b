//! The bridge to Ansible plugins that exist only in Python.
