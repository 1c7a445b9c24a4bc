framework:
    secret: '%env(APP_SECRET)%'
    csrf_protection: true
    router:
        utf8: true
    session:
        # PHP's own session files.
        handler_id: null
        storage_factory_id: session.storage.factory.native
