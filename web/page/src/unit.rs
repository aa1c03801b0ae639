use kernwise::kernel;

/// One hidden unit of the network, whose output is the sum of all units'.
#[kernel(grad)]
pub fn unit(x: f32, slope: f32, shift: f32, height: f32) -> f32 {
    height * (slope * x + shift).tanh()
}
