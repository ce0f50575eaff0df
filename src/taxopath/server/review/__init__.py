"""The review page, and the routes and database behind it."""

from taxopath.server.review.routes import router

__all__ = ["router"]
