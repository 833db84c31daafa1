//! Turns one list of routes into both the router and the OpenAPI document, so that they cannot differ.

use super::{access::Guarded, reply};
use axum::{
    Router,
    handler::Handler,
    routing::{MethodFilter, MethodRouter, on},
};
use http::{Method, StatusCode, Uri};
use toolgate_api::AdminError;
use utoipa::{
    IntoParams, PartialSchema, ToSchema,
    openapi::{
        ArrayBuilder, ComponentsBuilder, Content, HttpMethod, Info, OpenApi, OpenApiBuilder, Paths, Ref, RefOr,
        Required, ResponseBuilder, Schema,
        path::{OperationBuilder, ParameterBuilder, ParameterIn},
        request_body::RequestBodyBuilder,
        schema::AdditionalProperties,
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};

const JSON: &str = "application/json";

pub struct Route {
    method: HttpMethod,
    path: String,
    handler: MethodRouter<Guarded>,
    operation: OperationBuilder,
    schemas: Vec<(String, RefOr<Schema>)>,
}

macro_rules! methods {
    ($($name:ident: $filter:ident, $method:ident;)+) => {$(
        pub fn $name<T: 'static>(path: &str, handler: impl Handler<T, Guarded>, summary: &str) -> Route {
            Route::new(HttpMethod::$method, path, on(MethodFilter::$filter, handler), summary)
        }
    )+};
}

methods! {
    get: GET, Get;
    post: POST, Post;
    put: PUT, Put;
    patch: PATCH, Patch;
    delete: DELETE, Delete;
}

impl Route {
    /// A leading `ORG` in `path` stands for an org's own path.
    fn new(method: HttpMethod, path: &str, handler: MethodRouter<Guarded>, summary: &str) -> Self {
        let path = path.replacen("ORG", "/api/organizations/{id}", 1);
        let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let parameters = names.map(|name| {
            let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path);
            parameter.required(Required::True).schema(Some(String::schema()))
        });
        let operation = OperationBuilder::new().summary(Some(summary)).parameters(Some(parameters));
        let mut route = Self { method, path, handler, operation, schemas: Vec::new() };
        let error = route.refer::<AdminError>();
        route.responds("default", "What was wrong", Some((JSON, error)))
    }

    pub fn query<T: IntoParams>(mut self) -> Self {
        self.operation = T::into_params(|| None).into_iter().fold(self.operation, OperationBuilder::parameter);
        self
    }

    pub fn header(mut self, name: &str, description: &str) -> Self {
        let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Header);
        let parameter = parameter.description(Some(description)).schema(Some(String::schema()));
        self.operation = self.operation.parameter(parameter);
        self
    }

    pub fn takes<T: ToSchema>(mut self) -> Self {
        let body = RequestBodyBuilder::new().content(JSON, Content::new(Some(self.refer::<T>())));
        self.operation = self.operation.request_body(Some(body.build()));
        self
    }

    pub fn gives<T: ToSchema>(mut self) -> Self {
        let schema = self.refer::<T>();
        self.responds("200", "OK", Some((JSON, schema)))
    }

    pub fn creates<T: ToSchema>(mut self) -> Self {
        let schema = self.refer::<T>();
        self.responds("201", "Created", Some((JSON, schema)))
    }

    pub fn lists<T: ToSchema>(mut self) -> Self {
        let schema = ArrayBuilder::new().items(self.refer::<T>());
        self.responds("200", "OK", Some((JSON, schema.into())))
    }

    pub fn streams<T: ToSchema>(mut self) -> Self {
        let schema = self.refer::<T>();
        self.responds("200", "One JSON value on each line", Some(("application/jsonl", schema)))
    }

    pub fn empty(self, status: StatusCode) -> Self {
        self.responds(status.as_str(), "No content", None)
    }

    /// utoipa names the `T` of a `Row<T>` but does not define it.
    pub fn defines<T: ToSchema>(mut self) -> Self {
        self.refer::<T>();
        self
    }

    fn responds(mut self, status: &str, description: &str, body: Option<(&str, RefOr<Schema>)>) -> Self {
        let mut response = ResponseBuilder::new().description(description);
        if let Some((media_type, schema)) = body {
            response = response.content(media_type, Content::new(Some(schema)));
        }
        self.operation = self.operation.response(status, response);
        self
    }

    fn refer<T: ToSchema>(&mut self) -> RefOr<Schema> {
        T::schemas(&mut self.schemas);
        // Every `Row<T>` has this one name, so it cannot be a component.
        if T::name() == "Row" {
            return T::schema();
        }
        self.schemas.push((T::name().into(), T::schema()));
        Ref::from_schema_name(T::name()).into()
    }
}

pub fn router(routes: Vec<Route>) -> Router<Guarded> {
    let router = routes.into_iter().fold(Router::new(), |router, route| router.route(&route.path, route.handler));
    router
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            reply::error(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        })
        .fallback(async |uri: Uri| {
            reply::error(StatusCode::NOT_FOUND, format!("there is no route {}. See /api/openapi.json", uri.path()))
        })
}

pub fn document(routes: Vec<Route>) -> OpenApi {
    let mut paths = Paths::new();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let mut components = ComponentsBuilder::new().security_scheme("admin_token", bearer);
    for route in routes {
        paths.add_path_operation(route.path, vec![route.method], route.operation);
        components = components.schemas_from_iter(route.schemas.into_iter().map(extensible));
    }
    OpenApiBuilder::new()
        .info(Info::new("Toolgate admin API", env!("CARGO_PKG_VERSION")))
        .security(Some([SecurityRequirement::new("admin_token", [""; 0])]))
        .paths(paths)
        .components(Some(components.build()))
        .build()
}

/// An answer may be a type's fields plus more (`allOf`), which no value could satisfy if the type forbade others.
fn extensible((name, mut schema): (String, RefOr<Schema>)) -> (String, RefOr<Schema>) {
    if let RefOr::T(Schema::Object(object)) = &mut schema {
        object.additional_properties.take_if(|others| matches!(**others, AdditionalProperties::FreeForm(false)));
    }
    (name, schema)
}
