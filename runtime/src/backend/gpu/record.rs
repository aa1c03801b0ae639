//! Structs that the host fills in and the generated code reads, declared once for both.

use super::Dialect;

/// A field's name, its type in the shader language, and its size in bytes.
pub type Field = (&'static str, &'static str, usize);

/// Declares a struct with no padding. Each field's Rust type is followed by the shader's.
macro_rules! record {
    ($(
        $(#[$docs:meta])*
        struct $name:ident { $($(#[$field_docs:meta])* $field:ident: $ty:ty as $shader:literal,)* }
    )*) => {$(
        $(#[$docs])*
        #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        pub struct $name { $($(#[$field_docs])* pub $field: $ty,)* }

        impl $name {
            pub const FIELDS: &[$crate::backend::gpu::Field] =
                &[$((stringify!($field), $shader, size_of::<$ty>())),*];
        }
    )*};
}

pub(crate) use record;

/// The shader's declaration of a record, followed by fields whose size depends on the variant.
pub fn declare<D: Dialect>(name: &str, fields: &[Field], tail: &[(&str, &str)]) -> String {
    let fields = fields.iter().map(|&(name, ty, _)| (name, ty)).chain(tail.iter().copied());
    D::structure(name, &Vec::from_iter(fields.map(|(name, ty)| (name.into(), ty.into()))))
}
