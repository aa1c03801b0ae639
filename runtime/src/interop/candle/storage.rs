//! Where the elements of candle's storage lie.

use candle_core::{CpuStorage, DType, Storage};

use crate::base::Format;

/// The address and size in bytes of a whole storage.
pub type Extent = (u64, usize);

/// Tells cudarc of a use when it is dropped.
#[cfg(feature = "candle-cuda")]
pub type Use<'a> = Option<cudarc::driver::SyncOnDrop<'a>>;
#[cfg(not(feature = "candle-cuda"))]
pub type Use<'a> = Option<&'a ()>;

macro_rules! types {
    ($($candle:ident: $format:ident),*) => {
        pub fn format(dtype: DType) -> Option<Format> {
            match dtype {
                $(DType::$candle => Some(Format::$format),)*
                _ => None,
            }
        }

        /// candle has no `bool`, and no `u64` but with a sign.
        pub fn dtype(format: Format) -> Option<DType> {
            match format {
                $(Format::$format => Some(DType::$candle),)*
                Format::Bool => Some(DType::U8),
                Format::U64 => Some(DType::I64),
                _ => None,
            }
        }

        /// For reading, or for any use on a GPU.
        pub fn extent(storage: &Storage) -> Option<(Extent, Use<'_>)> {
            match storage {
                $(Storage::Cpu(CpuStorage::$candle(all)) => {
                    Some(((all.as_ptr().expose_provenance() as u64, size_of_val(&all[..])), None))
                })*
                #[cfg(feature = "candle-cuda")]
                Storage::Cuda(cuda) => match &cuda.slice {
                    $(candle_core::cuda::CudaStorageSlice::$candle(all) => {
                        let (address, guard) = cudarc::driver::DevicePtr::device_ptr(all, all.stream());
                        Some(((address, all.num_bytes()), Some(guard)))
                    })*
                    _ => None,
                },
                _ => None,
            }
        }

        /// Has cudarc order a write to the tensor against other streams' uses of it.
        #[cfg(feature = "candle-cuda")]
        pub fn note_write(storage: &mut Storage) {
            let Storage::Cuda(cuda) = storage else { return };
            let stream = cuda.device.cuda_stream();
            match &mut cuda.slice {
                $(candle_core::cuda::CudaStorageSlice::$candle(all) => {
                    drop(cudarc::driver::DevicePtrMut::device_ptr_mut(all, &stream));
                })*
                _ => {}
            }
        }

        /// All of a storage on the CPU, or else nothing.
        pub fn bytes(storage: &Storage) -> &[u8] {
            match storage {
                $(Storage::Cpu(CpuStorage::$candle(all)) => bytemuck::cast_slice(all),)*
                _ => &[],
            }
        }

        pub fn bytes_mut(storage: &mut Storage) -> &mut [u8] {
            match storage {
                $(Storage::Cpu(CpuStorage::$candle(all)) => bytemuck::cast_slice_mut(all),)*
                _ => &mut [],
            }
        }
    };
}

types!(F32: F32, F16: F16, BF16: Bf16, F64: F64, U8: U8, U32: U32, I16: I16, I32: I32, I64: I64);
