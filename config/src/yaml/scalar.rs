//! What an unquoted word means in YAML 1.1, as PyYAML and OmegaConf read it.

use jiff::civil::Date;

use super::Reader;
use crate::tree::{Role, Value};

/// The value of an unquoted scalar, or why it has none.
pub(crate) fn plain_scalar(text: &str, reader: Reader) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Value::Bool(true),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Value::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" => Value::Float(f64::NAN),
        "=" | "<<" => return Err("YAML reserves this word"),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            return number_like(text, reader);
        }
        _ => quoted_scalar(text, reader),
    })
}

pub(crate) fn quoted_scalar(text: &str, reader: Reader) -> Value {
    match reader {
        Reader::PyYaml => Value::text(text),
        Reader::OmegaConf => Value::interpolating_text(text),
    }
}

fn number_like(text: &str, reader: Reader) -> Result<Value, &'static str> {
    let body = text.strip_prefix(['+', '-']).unwrap_or(text);
    let sign: i8 = if text.starts_with('-') { -1 } else { 1 };
    if let Some(magnitude) = integer(body) {
        let number = magnitude.and_then(|magnitude| Value::int(i128::from(sign) * magnitude));
        return number.ok_or("this is not a whole number that fits 64 bits");
    }
    if let Some(magnitude) = float(body, body.len() < text.len(), reader) {
        return Ok(Value::Float(f64::from(sign) * magnitude));
    }
    if reader == Reader::PyYaml
        && let Some(date) = timestamp(text)
    {
        return Ok(Value::Text(date.ok_or("there is no such date")?.into(), Role::Date));
    }
    // Digits alone, as in `08`, are more often a name than a number.
    if text.contains(['.', 'e', 'E']) && text.parse::<f64>().is_ok() {
        return Ok(Value::Text(text.into(), Role::Numeral));
    }
    Ok(quoted_scalar(text, reader))
}

fn only_digits(text: &str, radix: u32) -> bool {
    text.chars().all(|c| c == '_' || c.is_digit(radix))
}

fn decimal(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit()) && only_digits(text, 10)
}

/// `None` if `body` is not spelt like an integer; `Some(None)` if it is, but has no value.
fn integer(body: &str) -> Option<Option<i128>> {
    let (digits, radix) = match body.as_bytes() {
        [b'0', b'x', _, ..] => (&body[2..], 16),
        [b'0', b'b', _, ..] => (&body[2..], 2),
        [b'0', ..] => (body, 8),
        [b'1'..=b'9', ..] if body.contains(':') => return base_sixty(body),
        [b'1'..=b'9', ..] => (body, 10),
        _ => return None,
    };
    only_digits(digits, radix).then(|| i128::from_str_radix(&digits.replace('_', ""), radix).ok())
}

fn base_sixty(body: &str) -> Option<Option<i128>> {
    let (first, rest) = body.split_once(':').filter(|(first, _)| decimal(first))?;
    let mut total: Option<i128> = first.replace('_', "").parse().ok();
    for part in rest.split(':') {
        let place = fixed_digits(part, 1..=2).filter(|&place| place < 60)?;
        total = total.and_then(|total| total.checked_mul(60)?.checked_add(place.into()));
    }
    Some(total)
}

fn float(body: &str, signed: bool, reader: Reader) -> Option<f64> {
    if matches!(body, ".inf" | ".Inf" | ".INF") {
        return Some(f64::INFINITY);
    }
    let (mantissa, exponent) = split(body, &['e', 'E']);
    let (whole, fraction) = split(mantissa, &['.']);
    if whole.contains(':') {
        let fraction = fraction.filter(|digits| exponent.is_none() && only_digits(digits, 10))?;
        let fraction: f64 = format!("0.{}", fraction.replace('_', "")).parse().ok()?;
        return Some(base_sixty(whole)?? as f64 + fraction);
    }
    let signed_exponent = exponent.is_none_or(|exponent| exponent.starts_with(['+', '-']));
    let lenient = reader == Reader::OmegaConf;
    let spelt_right = match fraction {
        Some(fraction) if whole.is_empty() => !signed && decimal(fraction) && signed_exponent,
        Some(fraction) => {
            decimal(whole) && only_digits(fraction, 10) && (signed_exponent || lenient)
        }
        None => lenient && exponent.is_some() && whole.split('_').all(decimal),
    };
    let spelt_right = spelt_right && exponent.is_none_or(|exponent| !exponent.contains('_'));
    spelt_right.then(|| body.replace('_', "").parse().ok())?
}

fn split<'a>(text: &'a str, at: &[char]) -> (&'a str, Option<&'a str>) {
    text.split_once(at).map_or((text, None), |(head, tail)| (head, Some(tail)))
}

fn fixed_digits(text: &str, width: std::ops::RangeInclusive<usize>) -> Option<u32> {
    let fits = width.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit());
    fits.then(|| text.parse().ok())?
}

/// As [`integer`], for a date with an optional time. The value is Python's `isoformat()`.
fn timestamp(text: &str) -> Option<Option<String>> {
    let (date, time) = split(text, &['T', 't', ' ', '\t']);
    let width = if time.is_some() { 1..=2 } else { 2..=2 };
    let mut fields = date.splitn(3, '-');
    let year = fixed_digits(fields.next()?, 4..=4)?;
    let month = fixed_digits(fields.next()?, width.clone())?;
    let day = fixed_digits(fields.next()?, width)?;
    let time = time.map_or(Some(Some(String::new())), |time| time_of_day(time.trim_start()))?;
    // Python has no year 0.
    let exists = year > 0 && Date::new(year as i16, month as i8, day as i8).is_ok();
    let time = time.filter(|_| exists);
    Some(time.map(|time| format!("{year:04}-{month:02}-{day:02}{time}")))
}

fn time_of_day(text: &str) -> Option<Option<String>> {
    let (clock, zone) = text.split_at(text.find(['Z', '+', '-']).unwrap_or(text.len()));
    let (clock, fraction) = split(clock.trim_end(), &['.']);
    let mut fields = clock.splitn(3, ':');
    let hour = fixed_digits(fields.next()?, 1..=2)?;
    let minute = fixed_digits(fields.next()?, 2..=2)?;
    let second = fixed_digits(fields.next()?, 2..=2)?;
    let fraction =
        Some(fraction.unwrap_or("")).filter(|f| f.bytes().all(|b| b.is_ascii_digit()))?;
    let micros = match format!(".{fraction:0<6.6}") {
        micros if micros == ".000000" => String::new(),
        micros => micros,
    };
    let zone = match zone {
        "" => String::new(),
        "Z" => "+00:00".to_owned(),
        _ => {
            let (hours, minutes) = split(zone.strip_prefix(['+', '-'])?, &[':']);
            let minutes = fixed_digits(minutes.unwrap_or("00"), 2..=2)?;
            format!("{}{:02}:{minutes:02}", &zone[..1], fixed_digits(hours, 1..=2)?)
        }
    };
    let exists = hour < 24 && minute < 60 && second < 60;
    Some(exists.then(|| format!("T{hour:02}:{minute:02}:{second:02}{micros}{zone}")))
}

/// A float as Python prints it: `2.0`, `1e-05`, `inf`.
pub(crate) fn python_float(number: f64) -> String {
    let text = format!("{number:?}").to_lowercase();
    match text.split_once('e').and_then(|(head, tail)| Some((head, tail.parse::<i32>().ok()?))) {
        Some((mantissa, exponent)) => format!("{mantissa}e{exponent:+03}"),
        None => text,
    }
}
