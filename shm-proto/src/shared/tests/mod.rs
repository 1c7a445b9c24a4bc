pub(super) fn before_store() {}
