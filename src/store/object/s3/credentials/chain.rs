//! Chooses the source of credentials, in boto3's order.

use super::keys::Keys;
use super::machine::{Container, Instance};
use super::process::Process;
use super::source::{Source, no_credentials};
use super::sso::Sso;
use super::sts::Role;
use crate::error::{Error, Result};
use crate::remedy;
use crate::store::object::s3::ini::Section;
use crate::store::object::s3::settings::{Profile, Settings};

/// Only a loop of `source_profile`s is longer.
const LONGEST_CHAIN: usize = 16;

pub(super) fn find(settings: &Settings<'_>) -> Result<Source> {
    let options = settings.options;
    let given = [&options.access_key_id, &options.secret_access_key, &options.session_token];
    if given[0].is_some() || given[1].is_some() {
        let keys = Keys::new(given.map(Option::as_deref));
        return keys.map(Source::Keys).map_err(|error| error.context("the options"));
    }
    let heeds_variables = options.profile.is_none();
    if heeds_variables && let Some(keys) = in_variables(settings)? {
        return Ok(keys);
    }
    let profile = settings.profile()?;
    let found = match assumes_role(profile) {
        Some(arn) => assumed(settings, profile, arn, 0).map(Some),
        None => in_profile(settings, profile, heeds_variables),
    };
    if let Some(source) = found.map_err(blame(profile))? {
        return Ok(source);
    }
    match Container::of(settings)? {
        Some(container) => Ok(Source::Container(container)),
        None => Instance::of(settings)?.map(Source::Instance).ok_or_else(no_credentials),
    }
}

fn blame(profile: &Profile) -> impl Fn(Error) -> Error {
    |error| error.context(format_args!("the AWS profile `{}`", profile.name))
}

fn in_variables(settings: &Settings<'_>) -> Result<Option<Source>> {
    let Some(id) = settings.variable(&["AWS_ACCESS_KEY_ID"]) else { return Ok(None) };
    let secret = settings.variable(&["AWS_SECRET_ACCESS_KEY"]);
    let token = settings.variable(&["AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"]);
    let keys = Keys::new([Some(&id), secret.as_deref(), token.as_deref()]);
    Ok(Some(Source::Keys(keys.map_err(|error| error.context("the AWS_* variables"))?)))
}

/// The role that a profile assumes with other keys.
fn assumes_role(profile: &Profile) -> Option<&str> {
    profile.get("role_arn").filter(|_| profile.get("web_identity_token_file").is_none())
}

fn assumed(settings: &Settings<'_>, profile: &Profile, arn: &str, depth: usize) -> Result<Source> {
    if profile.get("mfa_serial").is_some() {
        return Err(not_supported("mfa_serial"));
    }
    let source = match (profile.get("source_profile"), profile.get("credential_source")) {
        (Some(_), None) if depth == LONGEST_CHAIN => {
            return Err(Error::invalid("its `source_profile` leads in a circle"));
        }
        (Some(name), None) => {
            let other = settings.other_profile(name)?;
            // Keys that stand beside a role end the chain, so a profile may be its own source.
            match assumes_role(&other).filter(|_| other.get("aws_access_key_id").is_none()) {
                Some(arn) => Some(assumed(settings, &other, arn, depth + 1)?),
                None => in_profile(settings, &other, false).map_err(blame(&other))?,
            }
        }
        (None, Some("Environment")) => in_variables(settings)?,
        (None, Some("EcsContainer")) => Container::of(settings)?.map(Source::Container),
        (None, Some("Ec2InstanceMetadata")) => Instance::of(settings)?.map(Source::Instance),
        _ => {
            return Err(Error::invalid(
                "a `role_arn` needs either a `source_profile`, or a `credential_source` of \
                 `Environment`, `EcsContainer` or `Ec2InstanceMetadata`",
            ));
        }
    };
    let source = source.ok_or_else(|| {
        Error::invalid(format_args!("the source of the role `{arn}` has no credentials"))
    })?;
    let seconds = profile.get("duration_seconds").filter(|text| text.parse::<u32>().is_ok());
    let role = Role::new(settings, arn, profile.get("role_session_name"))?
        .with("ExternalId", profile.get("external_id"))
        .with("DurationSeconds", seconds);
    Ok(Source::Role(role, Box::new(source)))
}

/// A profile's own credentials. The variables of a web identity may stand in for its settings.
fn in_profile(
    settings: &Settings<'_>,
    profile: &Profile,
    heeds_variables: bool,
) -> Result<Option<Source>> {
    let value = |name: &str| {
        let variable = settings.variable(&[&format!("AWS_{}", name.to_uppercase())]);
        variable.filter(|_| heeds_variables).or_else(|| profile.get(name).map(str::to_owned))
    };
    if let (Some(file), Some(arn)) = (value("web_identity_token_file"), value("role_arn")) {
        let role = Role::new(settings, &arn, value("role_session_name").as_deref())?;
        return Ok(Some(Source::WebIdentity(role, settings.path(&file))));
    }
    if let Some(sso) = Sso::of(settings, profile)? {
        return Ok(Some(Source::Sso(Box::new(sso))));
    }
    if let Some(keys) = in_section(profile, &profile.in_credentials)? {
        return Ok(Some(keys));
    }
    if let Some(command) = profile.get("credential_process") {
        return Ok(Some(Source::Process(Process::new(&profile.name, command)?)));
    }
    match in_section(profile, &profile.in_config)? {
        None if profile.get("login_session").is_some() => Err(not_supported("login_session")),
        keys => Ok(keys),
    }
}

fn in_section(profile: &Profile, section: &Section) -> Result<Option<Source>> {
    let token = section.get("aws_session_token").or(section.get("aws_security_token"));
    let secret = section.get("aws_secret_access_key").or(profile.get("aws_secret_access_key"));
    let keys = |id| Keys::new([Some(id), secret, token]);
    section.get("aws_access_key_id").map(|id| keys(id).map(Source::Keys)).transpose()
}

fn not_supported(setting: &str) -> Error {
    Error::unsupported(format_args!("`{setting}` is not supported")).advise(format_args!(
        "export its keys with `aws configure export-credentials --format env`, or set {} for a \
         public bucket",
        remedy::option("anonymous=true")
    ))
}
