//! The buffers that `reduce_axes` makes of results that are tuples.

use super::Buffer;
use crate::base::{Format, Holds, Result, Value};
use crate::device::{Allocation, Contents, Region};
use crate::kernel::{Entry, Reduction};
use crate::launch::{Argument, fields};

/// A tuple with a [`Buffer`] for each field of the tuple `V`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot hold a reduction's `{V}`s",
    note = "use a tuple with a `Buffer` for each field, which must be a number or a `bool`"
)]
pub trait Columns<V>: Sized {
    #[doc(hidden)]
    fn split(totals: &mut Totals) -> Result<Self>;
}

/// Tuples in one tensor, and how many of each one's words have been taken.
pub struct Totals<'a> {
    kernel: Entry,
    tuples: Region<'a>,
    taken: usize,
}

impl Totals<'_> {
    fn next_field<V: Value, S: Holds<V>>(&mut self) -> Result<Buffer<S>> {
        let memory =
            Allocation::new(self.tuples.device(), S::FORMAT, self.tuples.len(), Contents::Any)?;
        fields::copy(self.kernel, (self.tuples, self.taken), memory.region())?;
        self.taken += V::WORDS;
        Ok(Buffer::new(memory))
    }
}

macro_rules! tuples {
    () => {};
    ($value:ident $storage:ident $($values:ident $storages:ident)*) => {
        tuples!($($values $storages)*);

        impl<$value: Value, $storage: Holds<$value>, $($values: Value, $storages: Holds<$values>),*>
            Columns<($value, $($values),*)> for (Buffer<$storage>, $(Buffer<$storages>),*)
        {
            fn split(totals: &mut Totals) -> Result<Self> {
                Ok((totals.next_field::<$value, _>()?, $(totals.next_field::<$values, _>()?),*))
            }
        }
    };
}

tuples!(A SA B SB C SC D SD E SE F SF G SG H SH I SI J SJ K SK L SL);

#[allow(missing_docs, reason = "public only for generated code")]
impl Entry {
    pub fn reduce_axes_apart<V: Value, C: Columns<V>>(
        self,
        op: impl Reduction<V>,
        axes: &[usize],
        args: &mut [Argument],
    ) -> Result<C> {
        let tuples =
            self.reduce_axes_to_new((Format::of_value::<V>(), op.combiner()), axes, args)?;
        C::split(&mut Totals { kernel: self, tuples: tuples.region(), taken: 0 })
    }
}
