//! Slabs and data types, through the public API.

use std::fmt::Debug;

use bytes::Bytes;
use half::{bf16, f16};
use hyperslab::{
    ByteOrder, Complex, DataType, Element, ErrorKind, Field, Result, Slab, TimeStep, TimeUnit,
};

#[track_caller]
fn refused<T: Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

#[track_caller]
fn invalid<T: Debug>(result: Result<T>, words: &str) {
    refused(result, ErrorKind::InvalidInput, words);
}

fn little(data_type: DataType, len: u64, bytes: impl Into<Bytes>) -> Result<Slab> {
    Slab::from_bytes(data_type, [len], ByteOrder::Little, bytes)
}

fn cast<T: Element>(value: impl Element) -> Option<T> {
    Slab::scalar(value).cast(T::DATA_TYPE).ok().map(|slab| slab.as_slice().unwrap()[0])
}

#[test]
fn shapes_come_in_many_forms_and_must_fit() -> Result<()> {
    let slab = Slab::from_vec([2, 3], vec![0_u8; 6])?;
    assert_eq!(slab.clone().reshape(vec![3_usize, 2])?.shape(), [3, 2]);
    assert_eq!(slab.clone().reshape(&[6_u32][..])?.shape(), [6]);
    assert_eq!(Slab::from_vec([], vec![1.5])?, Slab::scalar(1.5));
    assert!(Slab::from_vec([u64::MAX, u64::MAX, 0], Vec::<f64>::new())?.is_empty());
    invalid(slab.clone().reshape([4]), "4 items, not 6");
    invalid(slab.clone().reshape([-2, -3]), "negative length -2");
    refused(slab.reshape([u64::MAX, 2]), ErrorKind::TooLarge, "too many");
    Ok(())
}

#[test]
fn memory_passes_in_and_out_without_a_copy() -> Result<()> {
    let values = vec![1.0_f32, 2.0];
    let address = values.as_ptr().cast();
    let slab = Slab::from_vec([2], values)?;
    let mapped = little(DataType::Float32, 2, slab.clone().into_bytes())?;
    assert_eq!((mapped.as_bytes().as_ptr(), &mapped), (address, &slab));
    drop(mapped);
    assert_eq!(slab.into_bytes_mut()?.as_ptr(), address);
    Ok(())
}

#[test]
fn a_change_is_never_seen_by_clones() -> Result<()> {
    let original = Slab::from_vec([2], vec![false, true])?;
    let mut changed = original.clone();
    changed.as_mut_slice()?[0] = true;
    let address = changed.as_bytes().as_ptr();
    changed.as_mut_slice()?[1] = false;
    assert_eq!((changed.as_bytes().as_ptr(), changed.to_vec()?), (address, vec![true, false]));
    original.clone().into_bytes_mut()?.fill(9);
    assert_eq!(original.as_bytes(), [0, 1]);
    Ok(())
}

#[test]
fn bytes_are_aligned_swapped_and_checked() -> Result<()> {
    let aligned = Slab::from_vec([2], vec![0x0403_0201_u32, 0x0807_0605])?.into_bytes();
    let slab = little(DataType::UInt32, 1, aligned.slice(1..5))?;
    assert_eq!(slab.as_slice::<u32>()?, [0x0504_0302]);
    assert!(little(DataType::Float64, 0, Bytes::new())?.as_slice::<f64>()?.is_empty());
    let stored = [1.5_f32.to_be_bytes(), (-2_f32).to_be_bytes()].concat();
    let slab = Slab::from_bytes(DataType::Complex64, [], ByteOrder::Big, stored)?;
    assert_eq!(slab, Slab::scalar(Complex::new(1.5_f32, -2.0)));
    refused(slab.as_slice::<f64>(), ErrorKind::TypeMismatch, "complex64, not float64");

    invalid(little(DataType::Int16, 2, vec![0; 5]), "takes 4 bytes, not 5");
    invalid(little(DataType::Bool, 2, vec![1, 2]), "boolean is 2");
    invalid(little("[('n', 'u1'), ('ok', '?')]".parse()?, 2, vec![9, 1, 9, 3]), "\"ok\"");
    invalid(little(DataType::Raw(0), 2, vec![]), "no bytes");
    refused(little(DataType::FixedString(usize::MAX), 0, vec![]), ErrorKind::TooLarge, "limit");
    refused(little("|O".parse()?, 0, vec![]), ErrorKind::Unsupported, "object");
    Ok(())
}

#[test]
fn packed_floats_hold_whole_bytes() -> Result<()> {
    let slab = little(DataType::Float6E2M3Fn, 4, vec![1, 2, 3])?;
    assert_eq!((slab.len(), slab.as_bytes()), (4, &[1, 2, 3][..]));
    refused(slab.cast(DataType::Float32), ErrorKind::TypeMismatch, "float6_e2m3fn");
    invalid(little(DataType::Float4E2M1Fn, 3, vec![0; 2]), "does not end on a byte");
    Ok(())
}

#[test]
fn equality_is_by_bits_and_debug_is_short() -> Result<()> {
    assert_eq!(Slab::scalar(f32::NAN), Slab::scalar(f32::NAN));
    assert_ne!(Slab::scalar(0.0), Slab::scalar(-0.0));
    assert_ne!(Slab::scalar(1_u8), Slab::scalar(1_i8));
    assert_eq!(format!("{:?}", Slab::scalar(258_u16)), "Slab(uint16 [] 02 01)");
    assert!(format!("{:?}", Slab::from_vec([9000], vec![0_u8; 9000])?).len() < 80);
    Ok(())
}

#[test]
fn every_numeric_type_casts_to_every_other() -> Result<()> {
    let names = "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 bfloat16 float8_e3m4 float8_e4m3fn \
        float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2 float8_e5m2fnuz";
    let types: Vec<DataType> = names.split(' ').map(str::parse).collect::<Result<_>>()?;
    let bits = Slab::from_vec([3, 500], (0..1500).map(|i| i % 7 == 0).collect())?;
    for from in &types {
        let source = bits.cast(from.clone())?;
        for to in &types {
            assert_eq!(source.cast(to.clone())?.cast(DataType::Bool)?, bits, "{from} to {to}");
        }
    }
    Ok(())
}

#[test]
fn integers_take_only_whole_values_in_range() {
    assert_eq!((cast(127_u64), cast::<i8>(128_u64)), (Some(127_i8), None));
    assert_eq!((cast(-128_i16), cast::<u64>(-1_i8)), (Some(-128_i8), None));
    assert_eq!((cast(-0.0), cast::<bool>(2_u8)), (Some(false), None));
    let limit = 2_f64.powi(63);
    assert_eq!((cast(-limit), cast::<i64>(limit)), (Some(i64::MIN), None));
    assert_eq!((cast(limit), cast::<u64>(2.0 * limit)), (Some(1_u64 << 63), None));
    for value in [0.5, -0.5, f64::NAN, f64::INFINITY, -1e300] {
        assert_eq!((cast::<i64>(value), cast::<u64>(value)), (None, None), "{value}");
    }
}

#[test]
fn floats_round_once_and_never_overflow() {
    assert_eq!((cast(65519.9), cast::<f16>(65520.0)), (Some(f16::MAX), None));
    assert_eq!((cast(f64::INFINITY), cast::<f32>(1e39)), (Some(f32::INFINITY), None));
    assert_eq!(cast(1e-300), Some(0_f32));
    assert!(cast::<bf16>(f32::NAN).unwrap().is_nan());
    // Through `f64`, these would land on a tie and round down.
    let above = |bit: i32| 2_f32.powi(60) + 2_f32.powi(bit);
    assert_eq!(cast((1_i64 << 60) + (1 << 36) + 1), Some(above(37)));
    assert_eq!(cast(-(1_i64 << 60) - (1 << 52) - 1), Some(bf16::from_f32(-above(53))));

    let fits = |value: f64, to: DataType| Slab::scalar(value).cast(to).is_ok();
    assert!(fits(464.0, DataType::Float8E4M3Fn) && !fits(464.1, DataType::Float8E4M3Fn));
    assert!(fits(f64::INFINITY, DataType::Float8E5M2));
    assert!(!fits(f64::INFINITY, DataType::Float8E5M2Fnuz) && !fits(0.0, DataType::Float8E8M0Fnu));
}

#[test]
fn a_misfit_is_reported_with_its_index_and_value() -> Result<()> {
    let mut values = vec![Complex::new(1.0, -0.0); 3000];
    values[2017].im = -0.5;
    let slab = Slab::from_vec([3, 1000], values)?;
    invalid(slab.cast(DataType::Float64), "value 1.0-0.5i at index [2, 17] does not fit float64");
    assert_eq!(slab.cast(DataType::Complex64)?.cast(DataType::Complex128)?, slab);
    assert_eq!(cast::<Complex<f32>>(Complex::new(0.0, 1e300)), None);
    refused(slab.cast(DataType::String), ErrorKind::TypeMismatch, "complex128 to string");
    Ok(())
}

#[test]
fn text_is_padded_but_never_cut() -> Result<()> {
    let slab = Slab::from_strings([3], ["", "é\0x", "🦀"])?;
    assert_eq!(slab.as_bytes(), "\0\0\0\0\x04\0\0\0é\0x\x04\0\0\0🦀".as_bytes());
    assert_eq!(little(DataType::String, 3, slab.clone().into_bytes())?, slab);
    let fixed = slab.cast(DataType::FixedString(3))?;
    assert_eq!(fixed.as_bytes()[24..], [0x80, 0xf9, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    assert_eq!(fixed.strings()?, ["", "é\0x", "🦀"]);
    assert_eq!(fixed.cast(DataType::String)?, slab);

    invalid(fixed.cast(DataType::FixedString(2)), "3 characters at index [1] does not fit U2");
    invalid(Slab::from_strings([], ["a\0"])?.cast(DataType::FixedString(5)), "NUL");
    invalid(Slab::from_strings([2], ["a"]), "2 items, not 1");
    invalid(Slab::from_strings([2], std::iter::repeat("a")), "more came");
    invalid(little(DataType::String, 1, vec![1, 0, 0, 0, 0xff]), "UTF-8");
    invalid(little(DataType::Bytes, 1 << 30, vec![9, 0, 0, 0, 1]), "within item 0");
    invalid(little(DataType::Bytes, 1, vec![0; 5]), "follow");
    let surrogate = little(DataType::FixedString(1), 1, vec![0, 0xd8, 0, 0])?;
    refused(surrogate.strings(), ErrorKind::Corrupt, "0xd800");
    Ok(())
}

#[test]
fn only_fixed_bytes_lose_their_trailing_nuls() -> Result<()> {
    let slab = Slab::from_byte_strings([2], [&b"a\0b"[..], b"c"])?;
    let fixed = slab.cast(DataType::FixedBytes(3))?;
    assert_eq!((fixed.as_bytes(), &fixed.cast(DataType::Bytes)?), (&b"a\0bc\0\0"[..], &slab));
    let raw = little(DataType::Raw(3), 2, fixed.into_bytes())?;
    assert_eq!(raw.byte_strings()?, [b"a\0b", b"c\0\0"]);
    invalid(raw.cast(DataType::FixedBytes(3)), "NUL at index [1]");
    invalid(slab.cast(DataType::FixedBytes(2)), "3 bytes at index [0]");
    invalid(slab.cast(DataType::Raw(3)), "at index [1]");
    refused(slab.strings(), ErrorKind::TypeMismatch, "holds bytes");
    Ok(())
}

#[test]
fn nat_is_none() -> Result<()> {
    let ticks = DataType::TimeDelta(TimeStep::new(10, TimeUnit::Second)?);
    assert_eq!(ticks.descr()?, "<m8[10s]");
    let slab = Slab::from_times(ticks.clone(), [2], [Some(-3), None])?;
    assert_eq!(slab.as_bytes(), [(-3_i64).to_le_bytes(), i64::MIN.to_le_bytes()].concat());
    assert_eq!(slab.times()?, [Some(-3), None]);
    invalid(Slab::from_times(ticks, [], [Some(i64::MIN)]), "NaT");
    refused(Slab::from_times(DataType::Int64, [], [None]), ErrorKind::TypeMismatch, "int64");
    refused(Slab::scalar(1_i64).times(), ErrorKind::TypeMismatch, "int64");
    Ok(())
}

#[test]
fn records_come_apart_and_together() -> Result<()> {
    let inner = DataType::record([Field::new("x", DataType::UInt16).with_shape([2])?])?;
    let record = DataType::record([
        Field::new("ok", DataType::Bool),
        Field::padding(2),
        Field::new("at", inner),
        Field::new("none", DataType::Int8).with_shape([0])?,
    ])?;
    let descr = "[('ok', '|b1'), ('', '|V2'), ('at', [('x', '<u2', (2,))]), ('none', '|i1', (0,))]";
    assert_eq!((record.descr()?.as_str(), &descr.parse()?), (descr, &record));
    let DataType::Record(fields) = &record else { panic!("{record}") };
    assert_eq!(fields.iter().map(Field::offset).collect::<Vec<_>>(), [0, 3, 7]);

    let stored = vec![1, 0, 0, 0, 5, 0, 6, 0, 0, 0, 0, 7, 1, 0];
    let slab = Slab::from_bytes(record.clone(), [2], ByteOrder::Big, stored)?;
    assert_eq!(slab.field("at")?.field("x")?, Slab::from_vec([2, 2], vec![5_u16, 6, 7, 256])?);
    let column = |name: &'static str| (name, slab.field(name).unwrap());
    let join = |columns: &[(&str, Slab)]| Slab::from_fields(record.clone(), [2], columns.to_vec());
    assert_eq!(join(&["none", "at", "ok"].map(column))?, slab);

    invalid(slab.field("x"), r#"the fields are ["ok", "at", "none"]"#);
    invalid(join(&["ok", "none"].map(column)), "\"at\" is missing");
    invalid(join(&["ok", "ok"].map(column)), "twice");
    invalid(join(&[("ok", Slab::scalar(true))]), "shape is [], not [2]");
    refused(join(&[("ok", Slab::scalar(1_u8))]), ErrorKind::TypeMismatch, "uint8, not bool");
    invalid(DataType::record([Field::new("s", DataType::String)]), "no fixed size");
    refused(DataType::String.descr(), ErrorKind::Unsupported, "string");
    Ok(())
}

#[cfg(feature = "ndarray-0_17")]
#[test]
fn ndarrays_of_any_layout_become_slabs_in_c_order() -> Result<()> {
    use ndarray::{Ix1, IxDyn, array, s};

    let grid = array![[1, 2], [3, 4], [5, 6]];
    for (array, expected) in [
        (grid.clone().reversed_axes(), &[1, 3, 5, 2, 4, 6][..]),
        (grid.clone().slice_move(s![1..2, ..]), &[3, 4]),
        (grid.clone().slice_move(s![..;-2, ..]), &[5, 6, 1, 2]),
        (grid.clone().slice_move(s![2..2, ..]), &[]),
    ] {
        let slab = Slab::from_ndarray_0_17(array.view())?;
        assert_eq!(slab.as_slice::<i32>()?, expected);
        assert_eq!(slab.as_ndarray_0_17::<i32, IxDyn>()?, array.view().into_dyn());
        assert_eq!(Slab::from_ndarray_0_17(array)?, slab);
    }
    let address = grid.as_ptr();
    let slab = Slab::from_ndarray_0_17(grid)?;
    assert_eq!(slab.as_ndarray_0_17::<i32, IxDyn>()?.as_ptr(), address);
    refused(slab.as_ndarray_0_17::<i32, Ix1>(), ErrorKind::TypeMismatch, "rank 2, not 1");
    Ok(())
}
