//! The ways that a tensor can lie in memory. Each takes other loads and stores on a back end.

use kernwise::{Buffer, Device, Holds, Result, View, ViewMut, bf16};

/// A storage width, and an alignment.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// Whether elements are stored in 16 bits.
    pub is_narrow: bool,
    /// The elements before the tensor in its buffer. With one, no vector load is aligned.
    pub offset: usize,
}

impl Placement {
    /// The placements for case `number`: one, by turns, or all four if `KERNWISE_PLACEMENTS` is set.
    pub fn of_case(number: usize) -> Vec<Self> {
        let all = [(false, 0), (true, 0), (false, 1), (true, 1)];
        let all = all.map(|(is_narrow, offset)| Self { is_narrow, offset });
        match std::env::var_os("KERNWISE_PLACEMENTS") {
            Some(_) => all.into(),
            None => vec![all[number % all.len()]],
        }
    }

    /// What `value` becomes by being stored.
    pub fn rounded<V: Narrows>(self, value: V) -> V {
        if self.is_narrow { V::widen(value.narrow()) } else { value }
    }

    /// A tensor of these values, stored in this way.
    pub fn upload<V: Narrows>(self, device: &Device, values: &[V]) -> Result<Placed<V>> {
        let padded = [&vec![V::default(); self.offset], values].concat();
        let buffer = match self.is_narrow {
            true => {
                Stored::Narrow(device.upload(&Vec::from_iter(padded.into_iter().map(V::narrow)))?)
            }
            false => Stored::Whole(device.upload(&padded)?),
        };
        Ok(Placed { buffer, offset: self.offset })
    }
}

/// A type that can also be stored in 16 bits.
pub trait Narrows: Holds<Self> + Copy + Default {
    /// The 16-bit type.
    type Narrow: Holds<Self>;

    /// Converts as a store does.
    fn narrow(self) -> Self::Narrow;
    /// Converts as a load does.
    fn widen(narrow: Self::Narrow) -> Self;
}

macro_rules! narrows {
    ($($ty:ty: $narrow:ty = $convert:expr;)*) => {$(
        impl Narrows for $ty {
            type Narrow = $narrow;

            fn narrow(self) -> $narrow {
                $convert(self)
            }

            fn widen(narrow: $narrow) -> Self {
                narrow.into()
            }
        }
    )*};
}

narrows! {
    f32: bf16 = bf16::from_f32;
    u32: u16 = |value| value as u16;
    i32: i16 = |value| value as i16;
}

enum Stored<V: Narrows> {
    Whole(Buffer<V>),
    Narrow(Buffer<V::Narrow>),
}

/// A tensor in some [`Placement`].
pub struct Placed<V: Narrows> {
    buffer: Stored<V>,
    offset: usize,
}

impl<V: Narrows> Placed<V> {
    /// The elements, for reading.
    pub fn view(&self) -> Result<View<'_, V>> {
        match &self.buffer {
            Stored::Whole(buffer) => buffer.slice(self.offset..),
            Stored::Narrow(buffer) => buffer.slice(self.offset..),
        }
    }

    /// The elements, for writing.
    pub fn view_mut(&mut self) -> Result<ViewMut<'_, V>> {
        match &mut self.buffer {
            Stored::Whole(buffer) => buffer.slice_mut(self.offset..),
            Stored::Narrow(buffer) => buffer.slice_mut(self.offset..),
        }
    }

    /// The elements, on the host.
    pub fn to_vec(&self) -> Result<Vec<V>> {
        let mut all = match &self.buffer {
            Stored::Whole(buffer) => buffer.to_vec()?,
            Stored::Narrow(buffer) => buffer.to_vec()?.into_iter().map(V::widen).collect(),
        };
        Ok(all.split_off(self.offset))
    }
}
