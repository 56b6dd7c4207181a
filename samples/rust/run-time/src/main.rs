//! Compiles a program while running, and calls it on the best device, or on the interpreter if there is none.

use tine::{Argument, Device, Program};

fn main() -> tine::Result<()> {
    // The source may be made up on the spot, as here from a formula that a user could have typed.
    let formula = "x * x + 1.0";
    let program = Program::from_source(format!(
        "fn f(x: f32) -> f32 {{ {formula} }}
        pub fn row_sums<n, m>(a: f32[n, m]) -> f32[n] {{ [for y in 0..n => sum(for x in 0..m => f(a[y, x]))] }}"
    ))?;

    let device = Device::auto();
    let a = Argument::slice(&[1f32, 2.0, 3.0, 4.0], &[2, 2])?;
    let sums = program.call(&device, &[("a", a)])?[0].to_vec::<f32>();
    println!("{sums:?} on {}", device.name());
    assert_eq!(sums, Some(vec![7.0, 27.0]));

    // An error displays as the command prints it.
    let mistake = Program::from_source("pub fn half(x: f32) -> f32 { x / 2 }").unwrap_err();
    println!("a program with a mistake gives:\n{mistake}");
    Ok(())
}
