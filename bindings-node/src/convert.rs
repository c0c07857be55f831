//! Plain data and errors to and from JavaScript. Data travels as JSON text: the engine parses it faster than we could
//! build objects, and it keeps names that are not UTF-8.

use napi::bindgen_prelude::*;

/// An `Error` whose `code` is the core's.
pub fn js_error(env: &Env, error: ws_ckpt::Error) -> Error {
    let with_code = || {
        let mut thrown = env.create_error(Error::from_reason(error.message()))?;
        thrown.set("code", error.code().as_str())?;
        let paths = serde_json::to_string(error.paths()).map_err(std::io::Error::from)?;
        thrown.set("paths", parse_json(env, paths)?)?;
        thrown.set("snapshots", error.snapshots().to_vec())?;
        Ok(Error::from(thrown.to_unknown()))
    };
    with_code().unwrap_or_else(|failure: Error| failure)
}

pub fn parse_json<'env>(env: &Env, text: String) -> Result<Unknown<'env>> {
    let json: Object = env.get_global()?.get_named_property_unchecked("JSON")?;
    json.get_named_property_unchecked::<Function<String, Unknown>>("parse")?.call(text)
}

/// `None` for `undefined`. `NaN` and `Infinity` are errors, since JSON would make them `null`, which means absent.
pub fn to_json(env: &Env, value: Unknown) -> Result<Option<String>> {
    let json: Object = env.get_global()?.get_named_property_unchecked("JSON")?;
    let text = json.get_named_property_unchecked::<Function<Unknown, Option<String>>>("stringify")?.call(value)?;
    if text.as_ref().is_some_and(|text| text.contains("null")) && holds_non_finite(value, MAX_DEPTH)? {
        return Err(Error::from_reason("NaN and Infinity are not allowed"));
    }
    Ok(text)
}

/// As deep as serde_json reads.
const MAX_DEPTH: u8 = 128;

fn holds_non_finite(value: Unknown, depth: u8) -> Result<bool> {
    match value.get_type()? {
        ValueType::Number => Ok(!value.coerce_to_number()?.get_double()?.is_finite()),
        ValueType::Object if depth > 0 => {
            let object = value.coerce_to_object()?;
            if object.has_named_property("toJSON")? {
                return Ok(false);
            }
            Object::keys(&object)?.iter().try_fold(false, |found, key| {
                Ok(found || object.get::<Unknown>(key)?.map_or(Ok(false), |item| holds_non_finite(item, depth - 1))?)
            })
        }
        _ => Ok(false),
    }
}
