//! Assumes a role at STS, with other keys or with a web identity's token.

use std::path::Path;

use http::Request;
use http::header::CONTENT_TYPE;
use object_store::aws::AwsAuthorizer;
use object_store::client::HttpRequest;
use url::form_urlencoded;

use super::issuer::{Issuer, element, finish, read_token};
use super::keys::{Issued, Keys};
use crate::error::{Error, Result};
use crate::store::object::s3::settings::Settings;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Role {
    sts: Issuer,
    region: String,
    pub arn: String,
    /// The other parameters of the request.
    parameters: Vec<(&'static str, String)>,
}

impl Role {
    pub fn new(settings: &Settings<'_>, arn: &str, session: Option<&str>) -> Result<Role> {
        let region = settings.region()?;
        let sts = Issuer::of_aws(settings, "sts", "sts", &region)?;
        let role = Role { sts, region, arn: arn.to_owned(), parameters: Vec::new() };
        Ok(role.with("RoleSessionName", session.or(Some("hyperslab"))))
    }

    pub fn with(mut self, name: &'static str, value: Option<&str>) -> Role {
        self.parameters.extend(value.map(|value| (name, value.to_owned())));
        self
    }

    pub async fn assume(&self, keys: Keys) -> Result<Issued> {
        let mut request = self.request(&[("Action", "AssumeRole")])?;
        let signed =
            AwsAuthorizer::new(&keys.into(), "sts", &self.region).try_authorize(&mut request, None);
        signed.map_err(Error::invalid)?;
        self.send(request).await
    }

    pub async fn assume_with_token(&self, file: &Path) -> Result<Issued> {
        let token = read_token(file)?;
        let own = [("Action", "AssumeRoleWithWebIdentity"), ("WebIdentityToken", &token)];
        self.send(self.request(&own)?).await
    }

    fn request(&self, own: &[(&str, &str)]) -> Result<HttpRequest> {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(own)
            .extend_pairs([("Version", "2011-06-15"), ("RoleArn", &self.arn)])
            .extend_pairs(&self.parameters)
            .finish();
        let request = Request::post(self.sts.url());
        finish(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded"), form)
    }

    async fn send(&self, request: HttpRequest) -> Result<Issued> {
        let document = self.sts.ask(request).await?;
        Issued::from_fields(|name| element(&document, name), "SessionToken")
    }
}
