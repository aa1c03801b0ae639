//! Devices that let kernwise's own tests reach code that their machine would not.

use super::wgpu::Driver;

/// A CPU that also compiles the CUDA C of every launch, which takes NVRTC but no GPU.
pub fn nvrtc_rehearsal() -> crate::Result<crate::Device> {
    crate::Device::new("nvrtc", |_| Ok(Box::new(super::cuda::Rehearsal::open()?)))
}

/// The first wgpu adapter at WebGPU's default limits, but binding at most `bytes` at a time. It
/// converts f16 with integers, and writes to arrays as DirectX 12 needs.
pub fn wgpu_with_binding_limit(bytes: u32) -> crate::Result<crate::Device> {
    let limits =
        wgpu::Limits { max_storage_buffer_binding_size: bytes.into(), ..Default::default() };
    crate::Device::new("wgpu-limited", |counters| {
        let driver = Driver { may_use_fxc: true, ..Driver::open(0, Some(limits))? };
        Ok(Box::new(super::wgpu::Wgpu::new(driver, counters)?.distrusting_f16()))
    })
}

/// What wgpu's allocator has taken from the driver, where it says.
pub fn wgpu_reserved_bytes(device: &crate::Device) -> Option<u64> {
    let driver = &device.backend_as::<super::wgpu::Wgpu>()?.driver;
    Some(driver.device.generate_allocator_report()?.total_reserved_bytes)
}

/// The first wgpu adapter, as if it had failed the probe for NaNs and infinities.
pub fn wgpu_with_fast_maths() -> crate::Result<crate::Device> {
    crate::Device::new("wgpu-fast-maths", |counters| {
        let backend = super::wgpu::Wgpu::new(Driver::open(0, None)?, counters)?;
        Ok(Box::new(backend.hiding_non_finite()))
    })
}
