//! The parameters that an optimizer has met, in the order of meeting.
//!
//! That order never changes, so per-tensor values on the device need no shuffling when a step
//! lists its parameters differently, or leaves some out.

use std::collections::HashMap;

use kernwise::Result;

use super::param::Layout;
use crate::{invalid, require};

#[derive(Clone, Default)]
pub struct Roster {
    members: Vec<Member>,
    places: HashMap<String, usize>,
    /// Whether it comes from a checkpoint that no step has been compared with yet.
    pub is_unconfirmed: bool,
}

#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub layout: Layout,
    /// The name's [`stream`].
    pub stream: [u32; 2],
}

/// The 64-bit FNV-1a hash. Resuming from a checkpoint needs one that never changes.
fn stream(name: &str) -> [u32; 2] {
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = name.bytes().fold(0xcbf2_9ce4_8422_2325, mix);
    [hash as u32, (hash >> 32) as u32]
}

impl Roster {
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    /// Records the parameter at `place`, which is a member's or the next one.
    pub fn enter(&mut self, place: usize, name: &str, layout: Layout) {
        if let Some(member) = self.members.get_mut(place) {
            member.layout = layout;
        } else {
            self.places.insert(name.to_owned(), place);
            self.members.push(Member { name: name.to_owned(), layout, stream: stream(name) });
        }
    }

    /// Checks that a checkpoint's roster is that of the same model as `params`. Either may have
    /// names that the other lacks, since gradients come and go; if both do, they were renamed.
    pub fn fits<'a>(&self, params: impl Iterator<Item = (&'a str, Layout)>) -> Result<()> {
        let (mut is_met, mut stranger) = (vec![false; self.members.len()], None);
        for (name, given) in params {
            let Some(&place) = self.places.get(name) else {
                stranger.get_or_insert(name);
                continue;
            };
            let saved = self.members[place].layout;
            require(given.len == saved.len, || {
                format!(
                    "`{name}` has {} weights but {} in the checkpoint; load one of this model",
                    given.len, saved.len
                )
            })?;
            require(given.stored == saved.stored, || {
                format!(
                    "`{name}` is stored as {:?} but as {:?} in the checkpoint; if that is meant, \
                     use `load_lenient`",
                    given.stored, saved.stored
                )
            })?;
            is_met[place] = true;
        }
        let Some((stranger, unmet)) = stranger.zip(is_met.iter().position(|met| !met)) else {
            return Ok(());
        };
        Err(invalid(format!(
            "the checkpoint has no `{stranger}`, and its `{}` is not among the parameters; use \
                 the names that it was saved with, or else `load_lenient`",
            self.members[unmet].name
        )))
    }
}
