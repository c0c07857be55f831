//! The part of a tree that a caller asked about.

use std::collections::BTreeMap;

use crate::path::RelPath;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Selection {
    All,
    Some(BTreeMap<Vec<u8>, Selection>),
}

impl Selection {
    pub fn of(paths: Option<&[RelPath]>) -> Self {
        let Some(paths) = paths else { return Self::All };
        let mut selection = Self::Some(BTreeMap::new());
        for path in paths {
            selection.add(&mut path.names());
        }
        selection
    }

    fn add<'a>(&mut self, names: &mut impl Iterator<Item = &'a [u8]>) {
        match (names.next(), &mut *self) {
            (Some(name), Self::Some(children)) => {
                children.entry(name.to_vec()).or_insert(Self::Some(BTreeMap::new())).add(names);
            }
            _ => *self = Self::All,
        }
    }

    pub fn is_all(&self) -> bool {
        matches!(self, Self::All)
    }

    pub fn child(&self, name: &[u8]) -> Option<&Self> {
        match self {
            Self::All => Some(self),
            Self::Some(children) => children.get(name),
        }
    }

    /// Whether `path` is selected, itself or with a folder above it.
    pub fn covers(&self, path: &RelPath) -> bool {
        path.names().try_fold(self, Self::child).is_some_and(Self::is_all)
    }

    /// Whether `path` is selected, or something below it is.
    pub fn touches(&self, path: &RelPath) -> bool {
        path.names().try_fold(self, Self::child).is_some()
    }
}
