//! A table split by hash, so that threads seldom wait for each other.

use std::sync::{Mutex, MutexGuard, PoisonError};

const SHARDS: usize = 128;

/// Locks a mutex. A panic elsewhere is already on its way to the caller, so poison is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Sharded<T>(Box<[CacheLine<T>]>);

#[derive(Default)]
#[repr(align(64))]
struct CacheLine<T>(Mutex<T>);

impl<T: Default> Default for Sharded<T> {
    fn default() -> Self {
        Self((0..SHARDS).map(|_| CacheLine::default()).collect())
    }
}

impl<T> Sharded<T> {
    /// Locks the shard of `hash`, chosen by bits that a hash table within it does not use.
    pub fn lock(&self, hash: u64) -> MutexGuard<'_, T> {
        lock(&self.0[(hash >> 40) as usize % SHARDS].0)
    }

    pub fn into_shards(self) -> Vec<T> {
        let open =
            |shard: CacheLine<T>| shard.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        self.0.into_iter().map(open).collect()
    }
}
