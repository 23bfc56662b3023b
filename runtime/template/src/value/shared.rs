//! What all holders of one list or mapping share: its contents, and what is known about them without a second walk.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::deferred::{Deferred, Level};
use super::extended::Extended;
use super::{Digest, Summary, Value};

#[derive(Default)]
pub(super) struct Shared<T: Level> {
    contents: Contents<T>,
    summary: AtomicU64,
    /// Set where its length, its keys and its numbers are volatile: the digest of what they were made from.
    shape: Option<Box<Digest>>,
}

enum Contents<T: Level> {
    Built(T),
    /// It has never been edited, so the text still says all about it.
    Deferred(Deferred, OnceLock<T>),
    Extended(Arc<Extended<T::Container>>),
}

impl<T: Level> Default for Contents<T> {
    fn default() -> Self {
        Self::Built(T::default())
    }
}

impl<T: Level> Shared<T> {
    pub(super) fn new(contents: T) -> Arc<Self> {
        Arc::new(Self { contents: Contents::Built(contents), summary: AtomicU64::new(0), shape: None })
    }

    pub(super) fn deferring(deferred: Deferred) -> Arc<Self> {
        Arc::new(Self {
            contents: Contents::Deferred(deferred, OnceLock::new()),
            summary: AtomicU64::new(0),
            shape: None,
        })
    }

    pub(super) fn extending(extension: Arc<Extended<T::Container>>, summary: Summary) -> Arc<Self> {
        Arc::new(Self { contents: Contents::Extended(extension), summary: summary.pack().into(), shape: None })
    }

    #[inline]
    pub(super) fn extension(&self) -> Option<&Arc<Extended<T::Container>>> {
        match &self.contents {
            Contents::Extended(extension) => Some(extension),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn get(&self) -> &T {
        match &self.contents {
            Contents::Built(contents) => contents,
            Contents::Deferred(deferred, built) => built.get_or_init(|| T::read(deferred)),
            Contents::Extended(extension) => Self::assembled(extension),
        }
    }

    #[cold]
    fn assembled(extension: &Extended<T::Container>) -> &T {
        T::of(extension.whole())
    }

    pub(super) fn deferred(&self) -> Option<&Deferred> {
        match &self.contents {
            Contents::Built(_) | Contents::Extended(_) => None,
            Contents::Deferred(deferred, _) => Some(deferred),
        }
    }

    pub(super) fn edit(this: &mut Arc<Self>) -> &mut T {
        let Self { contents, summary, shape } = Arc::make_mut(this);
        (*summary.get_mut(), *shape) = (0, None);
        loop {
            match contents {
                Contents::Built(contents) => return contents,
                Contents::Deferred(deferred, built) => {
                    *contents = Contents::Built(built.take().unwrap_or_else(|| T::read(deferred)));
                }
                Contents::Extended(extension) => *contents = Contents::Built(Self::assembled(extension).clone()),
            }
        }
    }

    pub(super) fn shape(&self) -> Option<Digest> {
        self.deferred().map_or_else(|| self.shape.as_deref().copied(), Deferred::shape)
    }

    pub(super) fn set_shape(this: &mut Arc<Self>, digest: Digest) {
        if this.shape() != Some(digest) {
            Self::edit(this);
            Arc::make_mut(this).shape = Some(Box::new(digest));
        }
    }

    pub(super) fn summary<'a, I: Iterator<Item = &'a Value>>(&'a self, children: impl FnOnce(&'a T) -> I) -> Summary {
        Summary::unpack(self.summary.load(Ordering::Relaxed)).unwrap_or_else(|| {
            let summary = match &self.contents {
                Contents::Deferred(deferred, _) => deferred.summary(),
                _ => Summary::around(children(self.get())),
            };
            let summary = summary.with_volatile_shape(self.shape().is_some());
            self.set_summary(summary);
            summary
        })
    }

    /// Whether its summary is known, and would hold for the same contents after an edit.
    pub(super) fn is_summarised(&self) -> bool {
        self.summary.load(Ordering::Relaxed) != 0 && self.shape().is_none()
    }

    pub(super) fn set_summary(&self, summary: Summary) {
        self.summary.store(summary.pack(), Ordering::Relaxed);
    }

    /// Whether both are known to be equal without a look inside.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.deferred().zip(other.deferred()).is_some_and(|(a, b)| a.says_the_same(b))
    }
}

/// The copy that an edit is made in.
impl<T: Level> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self { contents: Contents::Built(self.get().clone()), summary: AtomicU64::new(0), shape: None }
    }
}
