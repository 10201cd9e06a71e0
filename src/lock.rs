//! The one way in which this crate takes a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The data behind our locks is valid after any panic, so a poisoned one is still used.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
