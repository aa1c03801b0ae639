//! Intersection tests and small transforms.

use std::ops::{Add, Mul, Sub};

use kernwise::kernel;

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Vec3 {
    pub x: f32,
    pub y: f32,
    pub z: f32,
}

#[kernel]
pub const fn vec3(x: f32, y: f32, z: f32) -> Vec3 {
    Vec3 { x, y, z }
}

#[kernel]
impl Vec3 {
    pub const ZERO: Self = vec3(0.0, 0.0, 0.0);
    pub const X: Self = vec3(1.0, 0.0, 0.0);
    pub const Y: Self = vec3(0.0, 1.0, 0.0);
    pub const Z: Self = vec3(0.0, 0.0, 1.0);

    fn dot(self, rhs: Self) -> f32 {
        self.x * rhs.x + self.y * rhs.y + self.z * rhs.z
    }

    fn cross(self, rhs: Self) -> Self {
        Self {
            x: self.y * rhs.z - self.z * rhs.y,
            y: self.z * rhs.x - self.x * rhs.z,
            z: self.x * rhs.y - self.y * rhs.x,
        }
    }

    fn length(self) -> f32 {
        self.dot(self).sqrt()
    }

    fn try_normalize(self) -> Option<Self> {
        let scale = self.length().recip();
        scale.is_finite().then(|| self * scale)
    }
}

#[kernel]
impl Add for Vec3 {
    type Output = Self;

    fn add(self, rhs: Self) -> Self {
        vec3(self.x + rhs.x, self.y + rhs.y, self.z + rhs.z)
    }
}

#[kernel]
impl Sub for Vec3 {
    type Output = Self;

    fn sub(self, rhs: Self) -> Self {
        vec3(self.x - rhs.x, self.y - rhs.y, self.z - rhs.z)
    }
}

#[kernel]
impl Mul<f32> for Vec3 {
    type Output = Self;

    fn mul(self, k: f32) -> Self {
        vec3(self.x * k, self.y * k, self.z * k)
    }
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ray {
    pub origin: Vec3,
    pub dir: Vec3,
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    pub t: f32,
    pub uv: (f32, f32),
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Sphere { centre: Vec3, radius: f32 },
    Plane { normal: Vec3, offset: f32 },
    Capsule { a: Vec3, b: Vec3, radius: f32 },
}

#[kernel]
pub fn ray_triangle(ray: &Ray, triangle: &[Vec3; 3]) -> Option<Hit> {
    let &[a, b, c] = triangle;
    let (ab, ac) = (b - a, c - a);
    let p = ray.dir.cross(ac);
    let det = ab.dot(p);
    if det.abs() < f32::EPSILON {
        return None;
    }

    let offset = ray.origin - a;
    let u = offset.dot(p) / det;
    if !(0.0..=1.0).contains(&u) {
        return None;
    }

    let q = offset.cross(ab);
    let v = ray.dir.dot(q) / det;
    let t = ac.dot(q) / det;
    (v >= 0.0 && u + v <= 1.0 && t > 0.0).then_some(Hit { t, uv: (u, v) })
}

#[kernel]
pub fn signed_distance(shape: &Shape, p: Vec3) -> f32 {
    match *shape {
        Shape::Sphere { centre, radius } => (p - centre).length() - radius,
        Shape::Plane { normal, offset } => p.dot(normal) - offset,
        Shape::Capsule { a, b, radius } => {
            let axis = b - a;
            let t = ((p - a).dot(axis) / axis.dot(axis)).clamp(0.0, 1.0);
            (p - (a + axis * t)).length() - radius
        }
    }
}

/// Returns `None` if `axis` has no direction.
#[kernel]
pub fn rotate_about_axis(v: Vec3, axis: Vec3, degrees: f32) -> Option<Vec3> {
    let k = axis.try_normalize()?;
    let (sin, cos) = degrees.to_radians().sin_cos();
    Some(v * cos + k.cross(v) * sin + k * (k.dot(v) * (1.0 - cos)))
}

/// Even-odd test; the quadrilateral need not be convex.
#[kernel]
pub fn point_in_quad((x, y): (f32, f32), corners: &[(f32, f32); 4]) -> bool {
    let crossings = corners
        .iter()
        .zip(corners.iter().cycle().skip(1))
        .filter(|&(&(x0, y0), &(x1, y1))| {
            (y0 > y) != (y1 > y) && x < x0 + (y - y0) * (x1 - x0) / (y1 - y0)
        })
        .count();
    crossings % 2 == 1
}

#[test]
fn launches_agree_with_calls() {
    agrees!(
        ray_triangle(&ray, &triangle),
        [
            (Ray { origin: vec3(0.25, 0.5, -2.0), dir: Vec3::Z }, [Vec3::ZERO, Vec3::X, Vec3::Y]),
            (Ray { origin: Vec3::ZERO, dir: vec3(0.5, 0.6, 0.7) }, [Vec3::X, Vec3::Y, Vec3::Z]),
            (Ray { origin: vec3(2.0, 2.0, -1.0), dir: Vec3::Z }, [Vec3::ZERO, Vec3::X, Vec3::Y]),
            (Ray { origin: Vec3::Z, dir: Vec3::X }, [Vec3::ZERO, Vec3::X, Vec3::Y]),
        ]
    );
    agrees!(
        signed_distance(&shape, p),
        [
            (Shape::Sphere { centre: Vec3::Y, radius: 1.5 }, vec3(2.0, 3.0, -1.0)),
            (Shape::Plane { normal: Vec3::Y, offset: 0.5 }, vec3(4.0, -1.0, 2.0)),
            (Shape::Capsule { a: Vec3::ZERO, b: Vec3::Z, radius: 0.25 }, vec3(0.1, 0.1, 0.6)),
        ]
    );
    agrees!(
        rotate_about_axis(v, axis, degrees),
        [
            (Vec3::X, Vec3::Z, 90.0),
            (vec3(1.0, 2.0, 3.0), vec3(1.0, 1.0, 0.5), -37.5),
            (Vec3::Y, Vec3::ZERO, 45.0),
        ]
    );
    agrees!(
        point_in_quad(pair, &corners),
        [
            ((0.5, 0.5), [(0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (0.0, 1.0)]),
            ((1.5, 0.5), [(0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (0.0, 1.0)]),
            ((2.0, 0.5), [(0.0, 0.0), (2.0, 1.0), (4.0, 0.0), (2.0, 3.0)]),
        ]
    );
}
