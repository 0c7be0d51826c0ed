#[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
#[repr(C)]
struct Reading {
    sensor: u32,
    value: f32,
}
mpb::fixed_layout!(Reading { sensor });
//~ missing field `value`

fn main() {}
