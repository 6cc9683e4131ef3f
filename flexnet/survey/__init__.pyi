from .products.delivery import make_products as make_products
