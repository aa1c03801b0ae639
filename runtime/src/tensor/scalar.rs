//! Small values that stay on the device between launches.

use std::fmt;
use std::marker::PhantomData;

use super::copy_bits;
use crate::base::{Format, Result, Value, to_words, words_of};
use crate::device::{Allocation, Device, Pending};
use crate::launch::{Argument, ArgumentKind, Input, Output};

/// One value on a device: the result of a `reduce`, or made by [`Device::scalar`].
///
/// As an argument beside tensors, every element sees it, and the host never has to. A launch whose
/// arguments are only scalars and host values runs once, and may write to them: that is how work
/// makes a decision on the device.
///
/// The reduction of an empty list is held on the host, and is an input on any device.
pub struct Scalar<V> {
    memory: Allocation,
    value: PhantomData<V>,
}

/// One value for each tensor of a list: the result of a `reduce_each`, or made by
/// [`Device::per_tensor`].
///
/// As an argument beside lists, each tensor's elements see that tensor's value. A launch with no
/// tensors runs once for each value, and may write to them.
pub struct PerTensor<V> {
    memory: Allocation,
    value: PhantomData<V>,
}

pub(super) fn upload<V: Value>(device: &Device, values: &[V]) -> Result<Allocation> {
    Allocation::upload(device, Format::of_value::<V>(), bytemuck::cast_slice(&to_words(values)))
}

fn values<V: Value>(words: Vec<u32>) -> Result<Vec<V>> {
    Ok(words.chunks_exact(V::WORDS).map(|words| V::load(words, 1, 0)).collect())
}

impl<V: Value> Scalar<V> {
    /// The device that holds the value.
    pub fn device(&self) -> &Device {
        self.memory.region().device()
    }

    /// Waits for the work queued so far, and returns the value.
    pub fn read(&self) -> Result<V> {
        Ok(V::load(&self.memory.region().read()?, 1, 0))
    }

    /// As [`read`](Self::read), without waiting.
    pub fn read_async(&self) -> Pending<V> {
        self.memory.region().read_async().and_then(|words| Ok(V::load(&words, 1, 0)))
    }

    /// Replaces the value, for the launches that follow. It does not wait.
    pub fn write(&mut self, value: V) -> Result<()> {
        self.memory.write(bytemuck::cast_slice(&words_of(value)))
    }
}

impl<V: Value> PerTensor<V> {
    /// The number of values.
    pub fn len(&self) -> usize {
        self.memory.region().len()
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device that holds the values.
    pub fn device(&self) -> &Device {
        self.memory.region().device()
    }

    /// Waits for the work queued so far, and copies the values to the host.
    pub fn to_vec(&self) -> Result<Vec<V>> {
        self.memory.region().read().and_then(values)
    }

    /// As [`to_vec`](Self::to_vec), without waiting.
    pub fn to_vec_async(&self) -> Pending<Vec<V>> {
        self.memory.region().read_async().and_then(values)
    }

    /// Replaces the values, of which there must be as many. It does not wait.
    pub fn write(&mut self, values: &[V]) -> Result<()> {
        self.memory.write(bytemuck::cast_slice(&to_words(values)))
    }

    /// Adds values for a list that has grown, without reading back those already here.
    pub fn extend_from_slice(&mut self, values: &[V]) -> Result<()> {
        let Some(&placeholder) = values.first() else { return Ok(()) };
        let all = [&vec![placeholder; self.len()], values].concat();
        let grown = Self::new(upload(self.device(), &all)?);
        copy_bits(grown.memory.region().part(0, self.len()), self.memory.region())?;
        *self = grown;
        Ok(())
    }
}

macro_rules! shared_methods {
    ($($kind:ident)*) => {$(
        impl<V> $kind<V> {
            pub(super) fn new(memory: Allocation) -> Self {
                Self { memory, value: PhantomData }
            }
        }

        impl<V> fmt::Debug for $kind<V> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.memory.region().describe(stringify!($kind), f)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<V: Value> Input<V> for &$kind<V> {
            fn input(&self) -> Argument<'_> {
                Argument::new(ArgumentKind::$kind(self.memory.region()))
            }
        }

        #[diagnostic::do_not_recommend]
        impl<V: Value> Output<V> for &mut $kind<V> {
            fn output(&mut self) -> Argument<'_> {
                Argument::new(ArgumentKind::$kind(self.memory.region())).exclusive()
            }
        }
    )*};
}

shared_methods!(Scalar PerTensor);
