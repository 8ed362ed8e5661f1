//! What is wrong with a configuration, and what is not known of it yet.

use std::collections::BTreeSet;

/// An attribute, as in `root_volume.size`, and perhaps one key of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub attribute: String,
    pub key: Option<String>,
}

impl From<&str> for Place {
    fn from(attribute: &str) -> Self {
        Self { attribute: attribute.to_owned(), key: None }
    }
}

impl From<(&str, &str)> for Place {
    fn from((attribute, key): (&str, &str)) -> Self {
        Self { attribute: attribute.to_owned(), key: Some(key.to_owned()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub is_error: bool,
    pub place: Place,
    pub summary: String,
    /// The cause, then the remedy.
    pub detail: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Faults(Vec<Fault>);

impl Faults {
    pub fn error(&mut self, place: impl Into<Place>, summary: impl Into<String>, detail: impl Into<String>) {
        self.0.push(Fault { is_error: true, place: place.into(), summary: summary.into(), detail: detail.into() });
    }

    pub fn warn(&mut self, place: impl Into<Place>, summary: impl Into<String>, detail: impl Into<String>) {
        self.0.push(Fault { is_error: false, place: place.into(), summary: summary.into(), detail: detail.into() });
    }

    pub fn single(place: impl Into<Place>, summary: impl Into<String>, detail: impl Into<String>) -> Self {
        let mut faults = Self::default();
        faults.error(place, summary, detail);
        faults
    }

    pub fn warning(place: impl Into<Place>, summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self::single(place, summary, detail).into_warnings()
    }

    /// Adds faults that were found in one block, read as if it were the whole.
    /// `renamed` gives the attributes that the block knows by another name.
    pub fn extend_under(&mut self, block: &str, renamed: &[(&str, &str)], inner: Self) {
        self.0.extend(inner.0.into_iter().map(|mut fault| {
            let name = renamed.iter().find(|(name, _)| *name == fault.place.attribute).map(|(_, own)| *own);
            fault.place.attribute = format!("{block}.{}", name.unwrap_or(&fault.place.attribute));
            fault
        }));
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Fault> {
        self.0.iter()
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn errors(&self) -> usize {
        self.0.iter().filter(|fault| fault.is_error).count()
    }

    pub fn has_errors_under(&self, attribute: &str) -> bool {
        self.0.iter().any(|fault| fault.is_error && within(&fault.place.attribute, attribute))
    }

    pub fn has_errors(&self) -> bool {
        self.0.iter().any(|fault| fault.is_error)
    }

    /// Adds a paragraph to each.
    pub fn with_advice(self, advice: &str) -> Self {
        Self(
            self.0
                .into_iter()
                .map(|fault| Fault { detail: format!("{}\n\n{advice}", fault.detail), ..fault })
                .collect(),
        )
    }

    pub fn into_warnings(self) -> Self {
        Self(self.0.into_iter().map(|fault| Fault { is_error: false, ..fault }).collect())
    }

    pub fn without_warnings(mut self) -> Self {
        self.0.retain(|fault| fault.is_error);
        self
    }
}

impl IntoIterator for Faults {
    type Item = Fault;
    type IntoIter = std::vec::IntoIter<Fault>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// The attributes that are unknown until apply, or invalid, in whole or in part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gaps(BTreeSet<String>);

impl Gaps {
    pub fn add(&mut self, attribute: impl Into<String>) {
        self.0.insert(attribute.into());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The gaps in one block, read as if it were the whole.
    pub fn under(&self, block: &str) -> Self {
        let inner = |gap: &String| match within(block, gap) {
            true => Some(String::new()),
            false => Some(gap.strip_prefix(block)?.strip_prefix('.')?.to_owned()),
        };
        Self(self.0.iter().filter_map(inner).collect())
    }

    /// Whether none of these attributes is a gap, holds one or lies in one.
    pub fn settled(&self, attributes: &[&str]) -> bool {
        !self.0.iter().any(|gap| attributes.iter().any(|attribute| within(gap, attribute) || within(attribute, gap)))
    }

    /// Whether every gap lies in one of these attributes.
    pub fn settled_but_for(&self, attributes: &[&str]) -> bool {
        self.0.iter().all(|gap| attributes.iter().any(|attribute| within(gap, attribute)))
    }
}

fn within(inner: &str, outer: &str) -> bool {
    outer.is_empty() || inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// A spec as far as it can be read. A gap holds a stand-in, or the known part of a collection,
/// so a rule asks [`Gaps::settled`] before it trusts a field.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft<T> {
    pub spec: T,
    pub gaps: Gaps,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_unsettles_its_parents_and_children_only() {
        let mut gaps = Gaps::default();
        gaps.add("root_volume.size");
        gaps.add("image");
        assert!(!gaps.settled(&["root_volume"]));
        assert!(!gaps.settled(&["os", "image.part"]));
        assert!(gaps.settled(&["root_volume.type", "image_release"]));
    }
}
