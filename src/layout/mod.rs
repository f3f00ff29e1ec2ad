//! Single files that open as read-only stores.
