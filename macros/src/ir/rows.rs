//! The parts of the IR that only a *row kernel* has, which is one that takes slices.

use super::{Block, Expr, LocalId};

/// An operation on a kernel's row. A slice is named by its parameter's position.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowOp {
    /// A slice's length, as a `u32`.
    Len(usize),
    /// A place. Its `u32` operands are the start and the length of a view of the slice, and an index
    /// in that view. Beyond the view a write is dropped, and a read gives zero unless it is clamped.
    Item {
        slice: usize,
        is_clamped: bool,
    },
    /// The operand, as the slice would give it back after storing it.
    Rounded(usize),
    /// Always true. It marks the `if` in which `fold_unordered` combines its total and an item, the
    /// two locals that are its operands.
    Combines,
    Group(GroupOp),
}

/// What the threads of a row's group do together on a GPU. The runtime defines each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GroupOp {
    /// Whether the group has a row. One without must still reach every barrier.
    IsLive,
    /// Waits for the group's earlier loads and stores, and is true in its first thread.
    Elect,
    /// Whether the operand is true in any thread that shares this one's barriers.
    Any,
    /// Gives all threads the first one's operand, which is the tuple of this number.
    Broadcast(usize),
    /// Runs the parallel loop of this number on its count, its captures and its totals' start.
    Loop(usize),
}

/// A loop whose number of turns is known when it starts.
#[derive(Clone)]
pub struct For {
    /// A `u32` that counts from 0.
    pub turn: LocalId,
    pub count: Expr,
    pub body: Block,
    pub parallel: Option<Parallel>,
}

/// What it takes to run a loop's turns in any order, and to share them out.
#[derive(Clone)]
pub struct Parallel {
    /// The slices whose least length is the count, if it is that. Such a loop is a *sweep*.
    pub bounds: Vec<usize>,
    /// For each slice that a sweep uses at the turn's own position, the local that holds that item.
    pub items: Vec<(usize, LocalId)>,
    /// Each local that the turns add to, and one of the same type for another share of it.
    pub totals: Vec<(LocalId, LocalId)>,
    /// Gives the totals the values that a share starts from.
    pub start: Block,
    /// Combines the other shares into the totals.
    pub merge: Block,
}
