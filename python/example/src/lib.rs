use kernwise::kernel;

#[kernel(grad)]
fn snake(x: f32, alpha: f32) -> f32 {
    x + (alpha * x).sin().powi(2) / alpha
}

kernwise_torch::module!(my_layers {
    snake(x: Element, alpha: Element) -> Element;
});
