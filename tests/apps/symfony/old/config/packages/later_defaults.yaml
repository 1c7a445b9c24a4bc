# What is the default from Symfony 6 on.
framework:
    messenger:
        reset_on_message: true
security:
    enable_authenticator_manager: true
