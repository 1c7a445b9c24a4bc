security:
    password_hashers:
        Symfony\Component\Security\Core\User\InMemoryUser: plaintext
    providers:
        users:
            memory:
                users:
                    alice: { password: alice-secret, roles: [ROLE_USER] }
                    bob: { password: bob-secret, roles: [ROLE_USER] }
    firewalls:
        api:
            pattern: ^/api/
            security: false
        main:
            lazy: true
            form_login:
                check_path: /login
                default_target_path: /notes
                username_parameter: name
                password_parameter: password
                enable_csrf: true
                csrf_parameter: _token
