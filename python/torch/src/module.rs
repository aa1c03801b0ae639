//! The macro that restates kernels' parameters, and makes a [`Function`](crate::function::Function) of each.

/// Makes a Python module, in which each of these `#[kernel(grad)]`s is a function on PyTorch's tensors.
///
/// ```ignore
#[doc = include_str!("../../example/src/lib.rs")]
/// ```
///
/// The module's name is that of the crate's library. `docs/pytorch.md` lists the kinds of parameter.
#[macro_export]
macro_rules! module {
    ($module:ident { $($functions:tt)* }) => {
        #[$crate::__private::pyo3::pymodule]
        #[pyo3(crate = "::kernwise_torch::__private::pyo3")]
        fn $module(
            module: &$crate::__private::pyo3::Bound<$crate::__private::pyo3::types::PyModule>,
        ) -> $crate::__private::pyo3::PyResult<()> {
            $crate::__add_functions!(module, $($functions)*);
            Ok(())
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __add_functions {
    (
        $module:ident,
        $($kernel:ident $(<$float:ident>)? ($($name:ident: $kind:ident),* $(,)?) -> $result:ident;)*
    ) => {$(
        $crate::__private::Function {
            name: stringify!($kernel),
            params: &[$((stringify!($name), $crate::__private::Kind::$kind)),*],
            result: $crate::__private::Kind::$result,
            single: $crate::__add_functions!(@passes $kernel $result [] [] $($name $kind)*),
            double: $crate::__add_functions!(@double [$($float)?] $kernel $result [] [] $($name $kind)*),
        }
        .add_to($module)?;
    )*};

    (@double [] $($rest:tt)*) => { None };
    (@double [$float:ident] $($rest:tt)*) => { Some($crate::__add_functions!(@passes $($rest)*)) };

    // Each parameter adds to the list of gradients, if it is a float, and names the method that reads it.
    (@passes $kernel:tt $result:tt [$($grads:tt)*] [$($inputs:tt)*] $name:ident Element $($rest:tt)*) => {
        $crate::__add_functions!(@passes $kernel $result [$($grads)* $name] [$($inputs)* $name floats] $($rest)*)
    };
    (@passes $kernel:tt $result:tt [$($grads:tt)*] [$($inputs:tt)*] $name:ident Row $($rest:tt)*) => {
        $crate::__add_functions!(@passes $kernel $result [$($grads)* $name] [$($inputs)* $name floats] $($rest)*)
    };
    (@passes $kernel:tt $result:tt [$($grads:tt)*] [$($inputs:tt)*] $name:ident Number $($rest:tt)*) => {
        $crate::__add_functions!(@passes $kernel $result [$($grads)* $name] [$($inputs)* $name number] $($rest)*)
    };
    (@passes $kernel:tt $result:tt $grads:tt [$($inputs:tt)*] $name:ident Label $($rest:tt)*) => {
        $crate::__add_functions!(@passes $kernel $result $grads [$($inputs)* $name labels] $($rest)*)
    };
    (@passes $kernel:tt $result:tt $grads:tt [$($inputs:tt)*] $name:ident Integer $($rest:tt)*) => {
        $crate::__add_functions!(@passes $kernel $result $grads [$($inputs)* $name integer] $($rest)*)
    };
    (@passes $kernel:ident $result:ident [$($grad:ident)*] [$($name:ident $read:ident)*]) => {
        $crate::__private::Passes {
            forward: |call, out| {
                $crate::__add_functions!(@forward $result $kernel(out, $(call.$read(stringify!($name))?),*))
            },
            backward: |call, gradients| {
                let mut gradients = gradients.into_iter();
                $(let $grad = gradients.next().flatten();)*
                $kernel::backward($($grad,)* $(call.$read(stringify!($name))?,)* call.upstream()?)
            },
        }
    };

    (@forward Row $kernel:ident $arguments:tt) => { $kernel::launch $arguments };
    (@forward Element $kernel:ident $arguments:tt) => { $kernel::map_into $arguments };
}
