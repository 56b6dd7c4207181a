//! Checks that generated code builds without a warning and gives the right values, whatever the program's names.

#![deny(warnings)]

use tine_vulkan::{Device, View, f16};

mod awkward {
    include!(concat!(env!("OUT_DIR"), "/awkward.rs"));
}

mod three {
    include!(concat!(env!("OUT_DIR"), "/three.rs"));
}

fn main() -> tine_vulkan::Result<()> {
    let device = &Device::best()?;
    assert_eq!(awkward::union(device, 1, 2, 3, 4, 5, 6, 7)?, 7_654_321);

    // `r` follows from the array, and `c` is a parameter.
    let (table, is_tall) = awkward::Err_(device, 3, &[10, 0, 20, 0])?;
    assert_eq!((table.shape(), table.to_vec()?, is_tall), ([2, 3], vec![10, 11, 12, 20, 21, 22], false));

    let (tinted, first) = awkward::tine_vulkan(device, View::new(&[1.0, 1.0, 2.0], [1, 3])?, None)?;
    assert_eq!((tinted.to_vec()?, first), (vec![1.0, 2.0, 6.0], [1.0, 1.0, 2.0]));
    assert_eq!(awkward::tine_vulkan(device, &tinted, [2.0; 3])?.0.to_vec()?, [2.0, 4.0, 12.0]);

    let (half, flags) = awkward::Result(device, f16::PI, None)?;
    assert_eq!((half, flags.to_vec()?), (f16::PI, vec![false, true]));
    assert_eq!(awkward::Result(device, half, View::from(&flags))?.1.to_vec()?, [true, false]);

    awkward::usize(device, 1)?;
    assert_eq!(awkward::usize(device, 0).unwrap_err().to_string(), r#"src/awkward.tn:20:5: "]); } */ {x} \"#);

    assert_eq!(awkward::windows(device, &[1, 2, 3, 4])?.to_vec()?, [3, 5, 7]);
    assert_eq!(three::windows(device, &[1, 2, 3, 4])?.to_vec()?, [6, 9]);
    println!("the generated functions hold");
    Ok(())
}
